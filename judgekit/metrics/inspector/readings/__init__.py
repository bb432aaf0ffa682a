"""What the inspector measures. Each function gives `Reading`s, or none where it cannot tell."""
