"""Work that is due: the queue, the scheduler that runs it, and the dispatcher for workers."""
