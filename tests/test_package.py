import ast
import importlib.util
import pkgutil
import re

import pytest

import finitesum as fs
from support import ROOT, output_of

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# A module may import from its own package, and from earlier layers.
LAYERS = [
    {"arrays", "settings", "extras", "failures"},
    {"rules"},
    {"stepping"},
    {"running", "problems"},
    {"methods", "plotting", "gradient_check"},
    {"sweeping", "scipy_adapter"},
    {"__init__"},
]


def test_importing_loads_nothing_heavy():
    loaded = set(output_of("-c", "import sys, finitesum; print(*sys.modules)").split())
    heavy = {"scipy.optimize", "scipy.sparse", "scipy.special", "matplotlib", "tqdm", "pandas"}
    assert "numpy" in loaded
    assert not loaded & heavy


def test_public_names_are_documented_and_not_shadowed():
    modules = {
        module.name.split(".")[-1] for module in pkgutil.walk_packages(fs.__path__, "finitesum.")
    }
    reference = (ROOT / "docs" / "reference.md").read_text(encoding="utf-8")
    for name in fs.__all__:
        assert name not in modules
        assert len(getattr(fs, name).__doc__) > 40
        assert re.search(rf"\b{name}\b", reference), name


def test_imports_point_one_way():
    depth = {name: i for i, layer in enumerate(LAYERS) for name in layer}
    package = ROOT / "src" / "finitesum"
    for file in package.rglob("*.py"):
        own = file.relative_to(package).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("finitesum."):
                other = node.module.split(".")[1]
                assert other == own or depth[other] < depth[own], (file, node.module)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_links_lead_somewhere_and_its_code_runs(page, tmp_path):
    text = page.read_text(encoding="utf-8")
    for target in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / target).exists(), target
    code = "\n".join(re.findall(r"^```python\n(.*?)^```", text, re.MULTILINE | re.DOTALL))
    for word, extra in {"plot(": "matplotlib", "distributed": "distributed"}.items():
        if word in code and not importlib.util.find_spec(extra):
            pytest.skip(f"needs {extra}")
    (tmp_path / "page.py").write_text(code, encoding="utf-8")
    output_of("page.py", cwd=tmp_path)
