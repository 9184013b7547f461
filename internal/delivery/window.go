package delivery

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"
	_ "time/tzdata" // An image need not have the zones.

	"github.com/robfig/cron/v3"

	"github.com/weir-gitops/weir/internal/pace"
)

// Window is a time that recurs. It goes by what the clocks of its zone show, so one from Friday at 17:00 for 63 hours
// ends on Monday at 08:00 in every week, whether or not daylight saving time begins or ends in between.
type Window struct {
	text     string
	schedule cron.Schedule
	length   time.Duration
	zone     *time.Location
}

var windowForm = regexp.MustCompile(`^(.+?) for (\S+)(?: in (\S+))?$`)

// ParseWindow reads "SCHEDULE for LENGTH in ZONE". The schedule has cron's five fields. With no zone, it is in UTC.
func ParseWindow(text string) (Window, error) {
	w := Window{text: strings.Join(strings.Fields(text), " ")}
	parts := windowForm.FindStringSubmatch(w.text)
	if parts == nil || strings.Contains(parts[1], "=") {
		return w, fmt.Errorf(`%q is not a window such as "0 17 * * fri for 63h in Europe/Berlin"`, w.text)
	}
	var err error
	w.schedule, err = cron.NewParser(cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow).Parse(parts[1])
	if err == nil && w.schedule.Next(time.Now().UTC()).IsZero() {
		err = errors.New("it names no day that exists")
	}
	if err != nil {
		return w, fmt.Errorf(
			`the schedule %q must be minute, hour, day, month and weekday, as for cron, such as "0 17 * * fri": %w`,
			parts[1], err)
	}
	w.length, err = pace.ParseDuration(parts[2])
	if err != nil || w.length < time.Second {
		return w, fmt.Errorf("the length %q must be a time such as 30m or 63h", parts[2])
	}
	w.zone, err = time.LoadLocation(parts[3])
	if err != nil || w.zone == time.Local {
		return w, fmt.Errorf("the zone %q must be one such as UTC or America/New_York", parts[3])
	}
	return w, nil
}

const mostWindows = 50

// ParseWindows reads several, each on a line of its own or after a semicolon.
func ParseWindows(text string) (windows []Window, err error) {
	for _, one := range strings.FieldsFunc(text, func(r rune) bool { return r == '\n' || r == ';' }) {
		if strings.TrimSpace(one) == "" {
			continue
		}
		if len(windows) == mostWindows {
			return nil, fmt.Errorf("it names more than %d windows", mostWindows)
		}
		w, err := ParseWindow(one)
		if err != nil {
			return nil, err
		}
		windows = append(windows, w)
	}
	if len(windows) == 0 {
		return nil, errors.New("it names no window")
	}
	return windows, nil
}

func (w Window) String() string { return w.text }

// at reports whether the window covers an instant, and gives a later one until which that stays so.
func (w Window) at(now time.Time) (covers bool, until time.Time) {
	local := now.In(w.zone)
	_, offset := local.Zone()
	// The clocks' time is taken as if it were UTC, which has no gaps or repeats.
	shown := now.UTC().Add(time.Duration(offset) * time.Second)
	change := w.schedule.Next(shown.Add(-w.length))
	covers = !change.IsZero() && !change.After(shown)
	if covers {
		change = change.Add(w.length)
	}
	if !change.IsZero() {
		until = now.Add(change.Sub(shown))
	}
	_, clocksChange := local.ZoneBounds()
	return covers, pace.Earliest(until, clocksChange)
}

// Windows say when new commits may be applied: not in a deny window, and if there are allow windows, only in one of those.
type Windows struct{ Allow, Deny []Window }

// at says why they are closed at an instant, or gives "". That stays so at least until the time that it gives.
func (ws Windows) at(now time.Time) (closed string, until time.Time) {
	allowed := len(ws.Allow) == 0
	var names []string
	for _, w := range ws.Allow {
		covers, change := w.at(now)
		allowed = allowed || covers
		until = pace.Earliest(until, change)
		names = append(names, fmt.Sprintf("%q", w))
	}
	if !allowed {
		closed = "it is outside the allow window " + strings.Join(names, ", and ")
	}
	for _, w := range ws.Deny {
		covers, change := w.at(now)
		until = pace.Earliest(until, change)
		if covers {
			closed = fmt.Sprintf("it is in the deny window %q", w)
		}
	}
	return closed, until
}
