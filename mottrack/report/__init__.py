"""Run records, shown as terminal tables, Markdown, CSV, LaTeX and HTML."""
