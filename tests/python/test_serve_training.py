"""Training over HTTP."""

import json
import shutil
import time

import numpy as np
import pytest
from serving import DeepDetect, blob, convolutions, fault, mean_picture
from synthetic import field
from training_sets import CLASSES, layer, write_pictures

SMALL = {"width": 12, "height": 12}


def top(dd, service, data):
    return [found["classes"][0]["cat"] for found in dd.predictions(service, data)]


def resnet_weights(layers):
    """A caffemodel whose activations keep their size, as a trained one's do."""
    random = np.random.default_rng(0)
    channels, parts = {}, []
    for one in layers:
        name, width = one["name"], one["shapes"][0][1]
        channels[one["outputs"][0]["name"]] = width
        if not one["parameters"]:
            continue
        inputs, ones = channels[one["inputs"][0]], np.ones(width)
        if one["type"] == "BatchNorm":
            blobs = [0 * ones, ones * (60**2 if name == "bn_conv1" else 1), np.ones(1)]
        elif one["type"] == "Scale":
            blobs = [ones * (0.1 if name.endswith("branch2c") else 1), 0 * ones]
        else:
            side = int((one["parameters"] / width / inputs) ** 0.5)
            shape = (width, inputs, side, side)[: len(one["shapes"][0])]
            blobs = [random.standard_normal(shape, np.float32) / inputs**0.5 / side]
            blobs += [0 * ones] * (one["parameters"] > blobs[0].size)
        content = field(1, name.encode()) + b"".join(field(7, blob(values)) for values in blobs)
        parts.append(field(100, content))
    return b"".join(parts)


def test_a_resnet_is_fine_tuned_served_and_served_again(cli, serve, root):
    write_pictures(root / "two", side=40)
    shutil.rmtree(root / "two/grün")
    write_pictures(root / "unseen", count=4, side=40, seed=1)
    (root / "tuned").mkdir()
    layers = json.loads(cli("inspect", "zoo:resnet50", "--json").stdout)["layers"]
    (root / "tuned/ResNet-50-model.caffemodel").write_bytes(resnet_weights(layers))
    size = {"width": 32, "height": 32}
    server = serve()
    dd = DeepDetect(server)

    model = {
        "repository": "tuned",
        "templates": "../templates/caffe/",
        "weights": "ResNet-50-model.caffemodel",
    }
    dd.put_service(
        "imgserv",
        model,
        "caffe",
        size,
        {"nclasses": 2, "finetuning": True, "template": "resnet_50"},
    )
    started = dd.post_train(
        "imgserv",
        ["two"],
        {"db": True, "test_split": 0.2, "shuffle": True},
        {"net": {"batch_size": 4}, "solver": {"iterations": 40, "test_interval": 20}},
        {"measure": ["acc", "mcll", "f1"]},
    )
    assert started["head"] == {"method": "/train", "job": 1, "status": "running"}
    assert fault(dd.post_predict("imgserv", ["unseen/blue"], status=409))[0] == 1008
    ended = dd.get_train("imgserv", timeout=600, measure_hist=True)
    assert ended["head"]["status"] == "finished", ended
    assert (ended["body"]["measure"]["iteration"], ended["body"]["measure"]["acc"]) == (40, 1)
    assert len(ended["body"]["measure_hist"]["train_loss_hist"]) == 40
    assert fault(dd.get_train("imgserv", status=404))[0] == 1003

    unseen = ["unseen/blue", "unseen/red one"]
    before = dd.predictions("imgserv", unseen)
    assert top(dd, "imgserv", unseen) == ["blue"] * 4 + ["red one"] * 4
    assert (root / "tuned/model_iter_40.caffemodel").exists()
    assert (root / "tuned/corresp.txt").read_text() == "0 blue\n1 red one\n"
    assert (server.stop(), server.process.returncode) == ("", 0)

    dd = DeepDetect(serve())
    dd.put_service("imgserv", {"repository": "tuned"}, "caffe", size, {"nclasses": 2})
    for old, new in zip(before, dd.predictions("imgserv", unseen), strict=True):
        assert new["classes"] == [
            {**old["classes"][0], "prob": pytest.approx(old["classes"][0]["prob"], rel=1e-4)}
        ]


def create(server, root, model=(), **ml):
    """The service "s", whose small network has no weights yet."""
    if not (root / "s").exists():
        write_pictures(root / "pictures")
        (root / "s").mkdir()
        (root / "s/deploy.prototxt").write_text(
            "layer { name: 'in' type: 'MemoryData' top: 'data' top: 'label' "
            "memory_data_param { batch_size: 1 channels: 3 height: 12 width: 12 } }"
            + layer(
                "conv", "Convolution", "data", "convolution_param { num_output: 8 kernel_size: 3 }"
            )
            + layer("fc", "InnerProduct", "conv", "inner_product_param { num_output: 3 }")
            + layer("prob", "Softmax", "fc")
        )
    dd = DeepDetect(server)
    dd.put_service("s", {"repository": "s", **dict(model)}, "caffe", SMALL, {"nclasses": 3, **ml})
    return dd


def wait_for_a_step(dd, job=1):
    while "iteration" not in (body := dd.get_train("s", job)["body"])["measure"]:
        assert "Error" not in body
        time.sleep(0.01)


def states(root):
    return [int(path.stem.rpartition("_")[2]) for path in (root / "s").glob("*.solverstate")]


def test_a_stopped_job_leaves_a_snapshot_and_resumes(serve, root):
    server = serve()
    dd = create(server, root)
    endless = {"solver": {"iterations": 10**9, "snapshot": 0}}
    dd.post_train("s", ["pictures"], ml=endless)
    wait_for_a_step(dd)
    assert dd.get_service("s")["body"]["jobs"] == [{"job": 1, "status": "running"}]
    assert fault(dd.post_train("s", ["pictures"], status=409))[0] == 1008
    assert dd.delete_train("s")["head"]["status"] == "terminated"
    (first,) = states(root)
    assert len(dd.predictions("s", ["pictures/blue/0.png"])) == 1

    assert "resume" in fault(dd.post_train("s", ["pictures"], status=400))[1]
    assert dd.post_train("s", ["pictures"], ml={**endless, "resume": True})["head"]["job"] == 2
    wait_for_a_step(dd, 2)
    assert (server.stop(), server.process.returncode) == ("", 0)
    assert max(states(root)) > first
    assert json.loads((root / "s/metrics.json").read_text())["head"]["status"] == "terminated"
    assert (root / f"s/model_iter_{max(states(root))}.caffemodel").exists()

    create(serve(), root).delete_service("s", "lib")
    assert sorted(path.name for path in (root / "s").iterdir()) == [
        "corresp.txt",
        "deploy.prototxt",
    ]


def test_measures_are_those_of_the_snapshot_s_predictions(serve, root):
    dd = create(serve(), root)
    (root / "s/corresp_old.txt").write_text("0 old\n")
    write_pictures(root / "test", count=5, seed=1)
    # Wrong labels, so that the measures differ.
    for name, other in [("0", "grün"), ("1", "grün"), ("2", "red one")]:
        (root / f"test/blue/{name}.png").rename(root / f"test/{other}/moved{name}.png")
    names = ["acc", "acc-2", "mcll", "f1", "cmdiag", "cmfull", "mcc"]
    done = dd.post_train(
        "s",
        ["pictures", "test"],
        ml={"solver": {"iterations": 30}},
        output={"measure": names},
        jasync=False,
    )
    measure = done["body"]["measure"]
    assert json.loads((root / "s/metrics.json").read_text())["body"]["measure"] == measure
    assert (root / "s/corresp_old.txt~").read_text() == "0 old\n"

    table, ranks, losses = np.zeros((3, 3)), [], []
    for label, name in enumerate(CLASSES):
        for found in dd.predictions("s", [f"test/{name}"], output={"best": 3}):
            order = [entry["cat"] for entry in found["classes"]]
            table[label, CLASSES.index(order[0])] += 1
            ranks.append(order.index(name))
            losses.append(-np.log(found["classes"][ranks[-1]]["prob"]))
    right, actual, guessed, count = np.diag(table), table.sum(1), table.sum(0), table.sum()
    spread = (count**2 - actual @ actual) * (count**2 - guessed @ guessed)
    expected = {
        "acc": 12 / 15,
        "accp": 12 / 15,
        "acc-2": np.mean(np.array(ranks) < 2),
        "mcll": np.mean(losses),
        "precision": np.mean(right / guessed),
        "recall": np.mean(right / actual),
        "f1": np.mean(2 * right / (actual + guessed)),
        "mcc": (right.sum() * count - actual @ guessed) / spread**0.5,
    }
    assert {name: measure[name] for name in expected} == pytest.approx(expected, rel=1e-4)
    assert measure["cmdiag"] == pytest.approx(right / actual)
    assert measure["cmfull"][1]["grün"] == pytest.approx(table[1] / actual[1])


def test_a_solver_s_file_gives_what_the_request_leaves_out(serve, root):
    dd = create(serve(), root)
    solver = (
        "net: 'absent.prototxt' base_lr: 0.001 lr_policy: 'step' stepsize: 2 gamma: 0.5 max_iter: 4"
    )
    (root / "s/s_solver.prototxt").write_text(solver)
    (root / "s/corresp.txt").write_text("0 b\n1 g\n2 r\n")
    dd.post_train("s", ["pictures.txt"], ml={"solver": {"gamma": 0.1, "solver_type": "nesterov"}})
    history = dd.get_train("s", timeout=600)["body"]["measure_hist"]
    assert history["learning_rate_hist"] == pytest.approx([1e-3, 1e-3, 1e-4, 1e-4])
    assert top(dd, "s", ["pictures/blue/0.png"])[0] in "bgr"


def train_briefly(dd, data="pictures", **solver):
    ml = {"solver": {"iterations": 4, **solver}}
    return dd.post_train("s", [data], ml=ml, jasync=False)["body"]


def test_a_step_size_applies_without_a_solver_s_file(serve, root):
    history = train_briefly(create(serve(), root), stepsize=2, gamma=0.1)["measure_hist"]
    assert history["learning_rate_hist"] == pytest.approx([1e-3, 1e-3, 1e-4, 1e-4])


@pytest.mark.parametrize("name", ["names.txt", "corresp_old.txt"])
def test_published_weights_and_their_labels_give_way_to_the_snapshot(serve, root, name):
    server = serve()
    dd = create(server, root)
    train_briefly(dd)
    weights = (root / "s/model_iter_4.caffemodel").read_bytes()
    dd.delete_service("s", "lib")
    (root / "s/corresp.txt").unlink()
    (root / "s/published_iter_9000.caffemodel").write_bytes(weights)
    (root / "s" / name).write_text("0 a\n1 b\n2 c\n")
    create(server, root, {"corresp": name}, finetuning=True)
    assert "not been fine-tuned" in fault(dd.post_predict("s", ["pictures/blue"], status=500))[1]
    train_briefly(dd)
    assert dd.get_service("s?labels=true")["body"]["labels"] == list(CLASSES)


def test_training_starts_from_the_repository_s_mean(serve, root):
    server = serve()
    create(server, root).delete_service("s")
    (root / "s/mean.binaryproto").write_bytes(mean_picture([10, 20, 30], 12))
    train_briefly(create(server, root))
    recipe = json.loads((root / "s/model_iter_4.preprocess.json").read_text())
    assert (recipe["bgr"], recipe["mean"]) == (True, [10, 20, 30])


def test_a_snapshot_keeps_the_network_s_own_crop(serve, root):
    server = serve()
    create(server, root).delete_service("s")
    deploy = root / "s/deploy.prototxt"
    crop = "transform_param { crop_size: 10 } memory_data_param"
    deploy.write_text(deploy.read_text().replace("memory_data_param", crop))
    dd = create(server, root)
    train_briefly(dd)
    (found,) = dd.predictions("s", ["pictures/blue/0.png"], ml={"extract_layer": "conv"})
    assert len(found["vals"]) == 8 * 8 * 8


def test_clearing_a_fine_tuned_onnx_model_leaves_what_was_there(serve, root):
    write_pictures(root / "pictures")
    (root / "s").mkdir()
    convolutions(root / "s/net_iter_7.onnx", depth=1, width=4, side=12, head=True)
    # "head" is also a key of the server's own records.
    (root / "s/config.json").write_text('{"classifier": "head", "service": "mllib"}')
    (root / "s/corresp.txt").write_text("".join(f"{n} old\n" for n in range(10)))
    before = {path.name: path.read_bytes() for path in (root / "s").iterdir()}
    dd = DeepDetect(serve())
    dd.put_service("s", {"repository": "s"}, "onnx", {"scale": 0.01}, {"finetuning": True})
    train_briefly(dd)
    assert top(dd, "s", ["pictures/blue/0.png"])[0] in CLASSES
    dd.delete_service("s", "lib")
    assert {path.name: path.read_bytes() for path in (root / "s").iterdir()} == before


def test_a_failed_job_answers_200_with_its_error(serve, root):
    server = serve()
    dd = create(server, root)
    (root / "pictures/blue/0.png").write_text("not a picture")
    dd.post_train("s", ["pictures"])
    ended = dd.get_train("s", timeout=600)
    assert ended["head"]["status"] == "error"
    assert "blue/0.png" in ended["body"]["Error"]["dd_msg"]
    assert "training 's' failed" in server.stop()


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"data": ["absent"]}, "absent"),
        ({"data": ["../outside"]}, "root"),
        ({"ml": {"solver": {"warmup_iter": 5}}}, "parameters.mllib.solver.warmup_iter is not"),
        ({"ml": {"solver": {"solver_type": "RANGER"}}}, "solver_type"),
        ({"ml": {"solver": {"snapshot_prefix": "pictures/m"}}}, "snapshot_prefix"),
        ({"ml": {"resume": True}}, "no .solverstate"),
        ({"ml": {"rotate": True}}, "rotate"),
        ({"input": {"bw": True}}, "parameters.input.bw"),
        ({"output": {"measure": ["map"]}}, "'map'"),
        ({"output": {"measure": ["auc"]}}, "2 classes"),
    ],
)
def test_bad_training_is_refused_before_it_starts(serve, root, changes, words):
    dd = create(serve(), root)
    assert (
        words
        in fault(dd.post_train(**{"name": "s", "data": ["pictures"], **changes}, status=400))[1]
    )
    assert dd.get_service("s")["body"]["jobs"] == []
