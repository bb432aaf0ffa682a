"""What a paper needs: its table, its methods paragraph and its figure."""
