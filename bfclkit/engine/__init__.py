"""Running jobs: the scheduler, rollouts, retries, concurrency and executors."""
