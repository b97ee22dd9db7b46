"""From nodes to the bytes of docs/lookup-format.md. The decoder checks all that this writes."""
