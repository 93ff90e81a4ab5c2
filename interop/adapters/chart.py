"""Draws the adapters' times as SVG: a panel for each task, with a column for each workload."""

from html import escape

# For each implementation, its time on each workload as a multiple of agui-wire's, or None.
Panel = dict[str, list[float | None]]

MARGIN, LABELS, COLUMN, BAR, ROW = 24, 170, 220, 160, 20
OURS, THEIRS, MUTED = "#0b62d6", "#9aa3ad", "#59636e"


def text(x: float, y: float, words: str, attributes: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y}" {attributes}>{escape(words)}</text>'


def draw(panels: dict[str, Panel], workloads: list[str]) -> str:
    title = "Time as a multiple of agui-wire's (shorter is faster)"
    parts = [text(MARGIN, 34, title, 'font-size="17" font-weight="bold"')]
    y = 40
    for heading, panel in panels.items():
        y += 34
        parts.append(text(MARGIN, y, heading, 'font-size="14" font-weight="bold"'))
        y += ROW
        lefts = [MARGIN + LABELS + COLUMN * index for index in range(len(workloads))]
        parts += [
            text(left, y, name, f'fill="{MUTED}"')
            for left, name in zip(lefts, workloads, strict=True)
        ]
        # One scale for the whole panel, so that its columns compare too.
        longest = max(ratio or 0 for ratios in panel.values() for ratio in ratios)
        for name, ratios in panel.items():
            y += ROW
            parts.append(text(MARGIN + LABELS - 10, y, name, 'text-anchor="end"'))
            for left, ratio in zip(lefts, ratios, strict=True):
                if ratio is None:
                    parts.append(
                        text(
                            left,
                            y,
                            "cannot carry these events",
                            f'fill="{MUTED}" font-style="italic"',
                        )
                    )
                    continue
                length = BAR * ratio / longest
                colour = OURS if name.startswith("agui-wire") else THEIRS
                parts.append(
                    f'<rect x="{left}" y="{y - 11}" width="{length:.1f}"'
                    f' height="13" fill="{colour}"/>'
                )
                parts.append(text(left + length + 5, y, f"{ratio:.1f}", 'font-size="11"'))
    width, height = 2 * MARGIN + LABELS + COLUMN * len(workloads), y + MARGIN
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}"'
            f' width="{width}" height="{height}"'
            ' role="img" font-family="Helvetica, Arial, sans-serif" font-size="12" fill="#1f2328">',
            f"<title>{escape(title)}</title>",
            f'<rect width="{width}" height="{height}" rx="8" fill="#fff"/>',
            *parts,
            "</svg>\n",
        ]
    )
