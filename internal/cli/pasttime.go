package cli

import (
	"errors"
	"time"

	"github.com/weir-gitops/weir/internal/pace"
)

// pastTime is a flag for a time, or for how long ago that was. One with no zone is local, as the history shows it.
type pastTime struct{ time.Time }

func (p *pastTime) Type() string   { return "time" }
func (p *pastTime) String() string { return "" }

func (p *pastTime) Set(text string) error {
	if ago, err := pace.ParseDuration(text); err == nil {
		p.Time = time.Now().Add(-ago)
		return nil
	}
	layouts := []string{time.RFC3339, time.DateTime, "2006-01-02T15:04:05", "2006-01-02 15:04", time.DateOnly}
	for _, layout := range layouts {
		if at, err := time.ParseInLocation(layout, text, time.Local); err == nil {
			p.Time = at
			return nil
		}
	}
	return errors.New("it must be how long ago, such as 2h or 7d, or a time such as '2030-01-02 08:00' or 2030-01-02T08:00:00Z")
}
