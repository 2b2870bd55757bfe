from taskctl.cli.generated import with_environment
from taskctl.cli.invocation import current
from taskctl.errors import Forbidden
from taskctl.formats.values import HUMAN
from taskctl.programs.own_process import require_own_process


def command() -> None:
    """Serve an agent's tools over the Model Context Protocol, on stdin and stdout.

    Example: taskctl mcp --as coder
    """
    require_own_process()
    agent = current().call("board_info")["caller"]
    if agent == HUMAN:
        raise Forbidden("`mcp` must name an agent, so that no model gets the operator's rights", "Add --as AGENT.")
    from taskctl.mcp.stdio import serve_stdio

    serve_stdio(agent, with_environment)
