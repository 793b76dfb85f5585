"""Pictures of a row of cells: text, SVG and pixels."""
