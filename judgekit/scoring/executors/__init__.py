"""Where a job's tasks run: in threads, on Ray, or in a provider's batch jobs."""
