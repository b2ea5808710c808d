"""Text, Markdown, HTML, notebook and PDF files, read and searched. See docs/documents.md."""
