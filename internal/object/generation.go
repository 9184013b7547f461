package object

// Generation says whether generators printed an object, and what they did at the time. The ledger stores it, so that
// a later render can tell an object that was removed from one whose generator has stopped working.
type Generation struct {
	// Generated is set if a program printed the object.
	Generated bool `json:"generated,omitempty"`
	// Anomalies lists, separated by spaces, the IDs of the unit's generators that printed no object, and of the steps
	// that failed without stopping their generator. The object was printed in spite of them, so they do not affect it.
	Anomalies string `json:"anomalies,omitempty"`
}
