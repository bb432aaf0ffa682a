"""Results as one HTML file that needs nothing else, and their plots as SVG and PDF."""
