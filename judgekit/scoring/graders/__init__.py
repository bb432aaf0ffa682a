"""What turns one checked item into a judgement: a judge under a rubric, or a metric."""
