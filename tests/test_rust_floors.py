"""Each folder of the Rust core uses only those below it, as `lint-imports` holds in Python."""

import re
from pathlib import Path

CORE = Path(__file__).parents[1] / "crates/gmmrs-core/src"
FLOORS = ["base", "kernel", "model", "stats", "estimate", "train", "speech"]
# What `lib.rs` lets any file import from `crate` itself, apart from the base.
HOMES = {floor: floor for floor in FLOORS} | {
    "Gmm": "model",
    "Selection": "model",
    "Structure": "model",
    "Stats": "stats",
}


def floors_used_by(path):
    code = re.sub(r"//.*", "", path.read_text("utf-8").partition("mod tests {")[0])
    imports = re.findall(r"crate::(\{[^}]*\}|\w+)", code)
    return {HOMES[name] for name in re.findall(r"\w+", " ".join(imports)) if name in HOMES}


def test_each_floor_uses_only_those_below_it():
    assert {path.name for path in CORE.iterdir() if path.is_dir()} == set(FLOORS)
    assert {"kernel", "model"} <= floors_used_by(CORE / "stats/accumulate.rs")
    upward = [
        f"{path.relative_to(CORE)} uses {used}"
        for height, floor in enumerate(FLOORS)
        for path in (CORE / floor).rglob("*.rs")
        if path.name != "tests.rs"
        for used in floors_used_by(path).intersection(FLOORS[height + 1 :])
    ]
    assert upward == []
