package worker

// Warm starts some workers now, so that jobs which are about to come need not wait for that.
func (j *Job[In, Out, Query, Answer]) Warm(workers int) {
	for range workers {
		if c, err := startChild(j.name); err == nil { // The job itself reports a worker that cannot start.
			j.idle.put(c)
		}
	}
}
