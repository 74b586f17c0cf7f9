web: twiceshy
worker: twiceshy worker
