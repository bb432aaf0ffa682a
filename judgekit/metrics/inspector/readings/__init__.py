"""What the inspector measures. Each function gives no `GaugeReading` where it cannot tell."""
