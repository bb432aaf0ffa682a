"""What users bring: tables, manifests, benchmark layouts and images."""
