"""Tables of samples: what each column holds, and how it becomes numbers."""
