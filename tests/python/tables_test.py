import runpy
from pathlib import Path


def test_the_type_hints_and_the_list_of_operators_follow_the_code():
    script = runpy.run_path(str(Path(__file__).parents[2] / "scripts" / "python_tables.py"))
    for path, text in script["contents"]().items():
        assert path.read_text() == text, "run scripts/python_tables.py"
