"""What is made of a run's results: summaries, Markdown and a plot."""
