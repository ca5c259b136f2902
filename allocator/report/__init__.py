"""Shows plans to people: summaries, tables and pictures."""
