import subprocess
import sys


def test_status_imports_none_of_the_heavy_libraries(swarm):
    script = "import sys; from swarmd.cli.main import main; main(sys.argv[1:]); print(*sys.modules)"
    command = [sys.executable, "-c", script, "--config", swarm.file, "status"]
    imported = subprocess.run(command, capture_output=True, text=True).stdout.split()
    assert "tomllib" in imported
    assert {"anyio", "asyncio", "pydantic", "sqlalchemy", "structlog", "httpx"}.isdisjoint(imported)
