"""Small profile records, for the tests of the hub and the pages."""

MARKUP = '<img src=x onerror="window.injected=1">&amp;'


def record(ms=6.0, *, model="net", engine="Lamina", version="1.0", cpu="Chip A", batch=1, day=1):
    shares = {"conv1": 1 / 6, "conv2": 3 / 6, "pool": 2 / 6}
    return {
        "format": "lamina-profile",
        "version": 1,
        "date": f"2025-01-{day:02}T12:00:00Z",
        "model": {"name": model},
        "engine": {"name": engine, "version": version, "libraries": {"blas": "0.3"}},
        "machine": {"processor": cpu, "cpu": cpu, "platform": "Tower 5", "os": "Debian 12"},
        "settings": {"device": "cpu", "precision": "f32", "batch": batch, "threads": 2},
        "total": {"time_ms": ms, "repetitions": 50, "uncertainty": 0.01},
        "layers": [
            {
                "index": index,
                "name": name,
                "type": "Pooling" if name == "pool" else "Convolution",
                "direction": "forward",
                "source_layers": [name],
                "inputs": [index - 1] if index else [],
                "time_ms": ms * share,
                "repetitions": 50,
                "uncertainty": 0.01,
            }
            for index, (name, share) in enumerate(shares.items())
        ],
    }
