"""Reading game records as people write them: lines, then headings and moves, then games."""
