"""What a form asks for, and how it is saved."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from rich.console import RenderableType

from taskctl.formats.jsonio import Json
from taskctl.tools.parameters import Parameter, parameters_of
from taskctl.tui.api import declaration_of


@dataclass
class FormPlan:
    heading: str
    action: str
    # What to read before answering.
    intro: str = ""
    # The parameters to ask for, in order. `...` stands for all the others that are not fixed, and `-name` drops one.
    ask: str = "..."
    fixed: Json = field(default_factory=dict)
    # The thing being edited. Only the fields that were changed are sent.
    editing: Json | None = None
    # Fetches it again. With this, another writer's change to the same fields is replaced only after a yes.
    look: Callable[[], Awaitable[Json]] | None = None
    # For an action that both creates and replaces: it then replaces only after a yes.
    is_new: bool = False
    # Given what is about to be sent, it names anything that this would destroy, as a question.
    warn: Callable[[Json], str | None] | None = None
    # The parameters that this form needs, though the action can do without.
    require: str = ""
    # Nothing of value is lost when it is cancelled, and an empty choice means any.
    is_filter: bool = False
    # Values to start from. They are sent even if left alone.
    start: Json = field(default_factory=dict)
    # Questions that are not parameters of the action, or that replace one's description.
    extra: Sequence[Parameter] = ()
    suggestions: Mapping[str, Sequence[str]] = field(default_factory=dict)
    # Replaces the call of the action.
    submit: Callable[[Json], Awaitable[Json]] | None = None
    # Given every field's value after each change, and shown beside the fields.
    preview: Callable[[Json], Awaitable[RenderableType]] | None = None

    def parameters(self) -> list[Parameter]:
        known = {it.name: it for it in (*parameters_of(declaration_of(self.action).model), *self.extra)}
        known |= {name: replace(known[name], required=True) for name in self.require.split()}
        named = [*self.ask.split(), "-if_version"]
        others = [name for name in known if not {name, f"-{name}"} & {*named, *self.fixed}]
        return [known[name] for word in named if word[0] != "-" for name in (others if word == "..." else [word])]
