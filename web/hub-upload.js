// Sending files to the hub from a browser. They may be dropped anywhere on the page.
"use strict";

// Returns the card, which is hidden until it is asked for. `added` is called after each success.
function uploadCard(added) {
  const fields = {
    model: h("input", { placeholder: "As the file says" }),
    license: h("input", { placeholder: "As in CC-BY-4.0" }),
    token: h("input", { type: "password", placeholder: "If the hub has one", autocomplete: "off" }),
  };
  const outcomes = h("div.uploads", { role: "status" });

  async function send(file) {
    const query = new URLSearchParams({
      name: file.name, model: fields.model.value.trim(), license: fields.license.value.trim(),
    });
    const token = fields.token.value.trim();
    const response = await fetch(`/api/v1/results?${query}`, {
      method: "POST", body: file, headers: token ? { Authorization: `Bearer ${token}` } : {},
    });
    if (response.status === 401) throw new Error("Enter the hub's token above, and try again.");
    const answer = await response.json();
    if (!response.ok) throw new Error(answer.error);
    await added();
    return answer.results.map(({ id, created }) =>
      [" ", h("a", { href: `/results/${id}` }, created ? "Stored" : "Stored before")]);
  }

  async function sendAll(files) {
    section.hidden = false;
    for (const file of files) {
      const line = notice(`${file.name}: sending…`);
      outcomes.append(line);
      try {
        line.replaceWith(notice([`${file.name}:`, await send(file)], "success"));
      } catch ({ message }) {
        const text = message.startsWith(file.name) ? message : `${file.name}: ${message}`;
        line.replaceWith(notice(text, "failure"));
      }
    }
  }

  const section = card("Upload", "Lamina's records, or the logs and traces of other tools.",
    h("div.filters", labelled("Model name", fields.model, "label.wide"),
      labelled("Licence", fields.license, "label.wide"),
      labelled("Token", fields.token, "label.wide")),
    dropZone("Drop files anywhere on this page, or", "Choose files", { multiple: "" }, sendAll),
    outcomes);
  section.hidden = true;
  return section;
}
