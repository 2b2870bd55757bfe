"""Widgets with no border or padding, drawn without the copies of each line that Textual makes to add those."""

from textual.geometry import Region
from textual.strip import Strip
from textual.widget import Widget


class Undecorated(Widget):
    def render_lines(self, crop: Region) -> list[Strip]:
        strips, background = [self.render_line(y) for y in crop.line_range], self.background_colors[1]
        for line_filter in self.get_line_filters():
            strips = [strip.apply_filter(line_filter, background) for strip in strips]
        return [strip.crop(crop.x, crop.right) for strip in strips]


class Box(Undecorated):
    """Holds other widgets, one above the other, or side by side with the class `across`."""

    def render_line(self, y: int) -> Strip:
        return Strip.blank(self.size.width, self.rich_style)

    def render_lines(self, crop: Region) -> list[Strip]:
        return super().render_lines(crop._replace(height=1)) * crop.height
