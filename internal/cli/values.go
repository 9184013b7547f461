package cli

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/pace"
)

// choice is a flag with a few allowed values.
type choice struct {
	value   string
	options []string
}

// newChoice has the first of its options as its default.
func newChoice[T ~string](options ...T) choice {
	c := choice{value: string(options[0])}
	for _, option := range options {
		c.options = append(c.options, string(option))
	}
	return c
}

func (c *choice) String() string { return c.value }
func (c *choice) Type() string   { return strings.Join(c.options, "|") }

func (c *choice) Set(value string) error {
	if !slices.Contains(c.options, value) {
		return errors.New("it must be one of " + strings.Join(c.options, ", "))
	}
	c.value = value
	return nil
}

func (c *choice) bind(command *cobra.Command, name, short, usage string) {
	command.Flags().VarP(c, name, short, usage)
	// The flag exists.
	_ = command.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(c.options, cobra.ShellCompDirectiveNoFileComp))
}

// period is a flag for a time that must be positive.
type period struct{ time.Duration }

func (p *period) Type() string { return "duration" }

func (p *period) String() string {
	if p.Duration == 0 {
		return ""
	}
	return strings.Replace(p.Duration.String(), "m0s", "m", 1)
}

func (p *period) Set(text string) (err error) {
	p.Duration, err = pace.ParseDuration(text)
	if err != nil || p.Duration <= 0 {
		return errors.New("it must be a positive time such as 30s, 5m, 2h or 7d")
	}
	return nil
}

// instant is a flag for a time that is yet to come.
type instant struct{ time.Time }

func (i *instant) Type() string   { return "time" }
func (i *instant) String() string { return "" }

func (i *instant) Set(text string) (err error) {
	i.Time, err = time.Parse(time.RFC3339, text)
	if err != nil || !i.After(time.Now()) {
		return errors.New("it must be a time in the future, with its zone, such as 2030-01-02T08:00:00+01:00")
	}
	return nil
}

// name is a flag for the name of a source or a namespace.
type name string

func (n *name) String() string { return string(*n) }
func (n *name) Type() string   { return "name" }

func (n *name) Set(text string) error {
	*n = name(text)
	return object.CheckName(text)
}

// limitFlag is how many things to show.
type limitFlag uint

func (l *limitFlag) String() string { return fmt.Sprint(uint(*l)) }

func (l *limitFlag) Type() string { return "uint" }

func (l *limitFlag) Set(text string) error {
	n, err := strconv.ParseUint(text, 10, 0)
	if err != nil {
		return errors.New("it must be a number such as 20, or 0 for all")
	}
	*l = limitFlag(n)
	return nil
}

// appName is a flag that refuses to be empty, since a script's unset variable would then stand for all apps.
type appName string

func (a *appName) String() string { return string(*a) }
func (a *appName) Type() string   { return "string" }

func (a *appName) Set(value string) error {
	if value == "" {
		return errors.New("it is empty; for all apps, leave it out")
	}
	*a = appName(value)
	return nil
}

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
	return errors.New("it must be how long ago, such as 2h or 7d, " +
		"or a time such as '2030-01-02 08:00' or 2030-01-02T08:00:00Z")
}
