package object

// Condition is how an applied object is doing.
type Condition string

// The conditions. An object that has nothing to report is Healthy once it exists.
const (
	Healthy     Condition = "healthy"
	Progressing Condition = "progressing"
	Failing     Condition = "failed"
	// Unknown is an object that is suspended, or a custom resource whose status is absent or not understood.
	Unknown Condition = "unknown"
)

// Health is a condition, and the reason for any but Healthy.
type Health struct {
	Condition Condition `json:"condition"`
	Reason    string    `json:"reason,omitempty"`
	// Retrying is set if a container or a controller fails and is tried again, so that the failure may pass unaided.
	Retrying bool `json:"retrying,omitempty"`
}

func (h Health) String() string {
	if h.Reason == "" {
		return string(h.Condition)
	}
	return string(h.Condition) + ": " + h.Reason
}

// InTrouble reports whether it has failed, or has a container that keeps failing. Either needs a person.
func (h Health) InTrouble() bool { return h.Condition == Failing || h.Retrying }

// WithoutReason is for an object whose secret values are not known, and so cannot be masked in its message.
func (h Health) WithoutReason() Health {
	if h.Reason != "" {
		h.Reason = "its message may quote a secret, and is not shown; see weir events"
	}
	return h
}
