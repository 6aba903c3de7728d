"""Running samples: the scheduler, its transports and the workers."""
