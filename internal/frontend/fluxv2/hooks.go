package fluxv2

import (
	"net/http"

	"github.com/weir-gitops/weir/internal/frontend/fluxv2/notification"
)

// Receivers answers the webhooks of Flux's Receivers.
func (f *Frontend) Receivers() http.Handler {
	return f.whileRunning((*notification.Notifications).ServeHook)
}

// Events takes what other programs post for Flux's Alerts.
func (f *Frontend) Events() http.Handler {
	return f.whileRunning((*notification.Notifications).ServeEvent)
}

func (f *Frontend) whileRunning(serve func(*notification.Notifications, http.ResponseWriter, *http.Request)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		c := f.leading()
		if c == nil {
			http.Error(w, "this replica is starting, or does not lead", http.StatusServiceUnavailable)
			return
		}
		serve(c.notifications, w, r)
	})
}
