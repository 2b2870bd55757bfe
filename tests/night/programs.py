"""The real programs, in a throwaway home, with made-up keys and no way to any host but the scripted model."""

import os
import shutil
from pathlib import Path

INSTALLED = Path(os.environ.get("NIGHT_PROGRAMS") or Path(__file__).parents[2] / ".night") / "node_modules/.bin"

_CODEX_CONFIG = """\
model_provider = "scripted"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
features.plugins = false
features.apps = false
shell_environment_policy.inherit = "core"
# The tests' boards lie under /tmp, which the sandbox would leave open.
sandbox_workspace_write.exclude_slash_tmp = true

[model_providers.scripted]
name = "scripted"
base_url = "{url}/v1"
env_key = "SCRIPTED_API_KEY"
wire_api = "responses"
request_max_retries = 0
stream_max_retries = 0
"""


def environment(folder, url, subscription=False):
    """All of it: nothing is inherited."""
    home, temporary = folder / "user", folder / "tmp"
    for needed in (home / ".codex", temporary):
        needed.mkdir(parents=True, exist_ok=True)
    (home / ".codex/config.toml").write_text(_CODEX_CONFIG.format(url=url))
    path = [INSTALLED, Path(shutil.which("node")).parent, "/usr/bin", "/bin"]
    return {
        "HOME": str(home),
        "TMPDIR": str(temporary),
        "PATH": os.pathsep.join(map(str, path)),
        "TZ": "UTC",
        "TASKCTL_WARM": "0",
        "HTTPS_PROXY": url,
        "NO_PROXY": "127.0.0.1",
        "ANTHROPIC_BASE_URL": url,
        "CLAUDE_CODE_OAUTH_TOKEN" if subscription else "ANTHROPIC_API_KEY": "made-up-anthropic-key",
        "CLAUDE_CODE_MAX_RETRIES": "0",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "DISABLE_AUTOUPDATER": "1",
        "SCRIPTED_API_KEY": "made-up-openai-key",
    }
