package notify

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestAnOutboxTriesAgainOnlyWhatMayGetThrough(t *testing.T) {
	for name, c := range map[string]struct {
		err  error
		want string
	}{
		"no answer":      {errors.New("timeout"), "a a a b"},
		"a server fault": {&answerError{code: http.StatusBadGateway}, "a a a b"},
		"a rate limit":   {&answerError{code: http.StatusForbidden, retryAfter: time.Minute}, "a a a b"},
		"a refusal":      {&answerError{code: http.StatusNotFound}, "a b"},
		"a bad message":  {UndeliverableError{errors.New("no commit")}, "a b"},
	} {
		synctest.Test(t, func(t *testing.T) {
			var tried, told []string
			o := NewOutbox("them", slog.New(slog.DiscardHandler), func(text string) { told = append(told, text) })
			o.Add(func(context.Context) (bool, error) {
				tried = append(tried, "a")
				if len(tried) < 3 {
					return true, c.err
				}
				return true, nil
			})
			o.Add(func(context.Context) (bool, error) { return false, nil })
			o.Add(func(context.Context) (bool, error) {
				tried = append(tried, "b")
				return true, nil
			})
			ctx, stop := context.WithTimeout(t.Context(), 10*time.Minute)
			defer stop()
			o.Run(ctx)
			same(t, name, strings.Join(tried, " "), c.want)
			same(t, name, told, []string{"cannot tell them: " + c.err.Error()})
			same(t, name, o.Failure(), "")
		})
	}
}

func TestAnOutboxKeepsTheNewestAndGivesUpOnOldNews(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := NewOutbox("them", slog.New(slog.DiscardHandler), nil)
		tried := map[int]bool{}
		for i := range maxWaiting + 5 {
			o.Add(func(context.Context) (bool, error) {
				tried[i] = true
				return true, errors.New("down")
			})
		}
		ctx, stop := context.WithTimeout(t.Context(), 2*maxAge)
		defer stop()
		o.Run(ctx)
		same(t, "the messages that were tried", fmt.Sprint(tried), "map[5:true]")
		same(t, "the messages that wait", len(o.waiting), 0)
		same(t, "the failure", o.Failure(), "cannot tell them: down")
	})
}
