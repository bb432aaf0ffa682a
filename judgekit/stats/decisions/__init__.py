"""Tests that something is decided on: an alarm, a threshold, a flag. Each holds an error rate."""
