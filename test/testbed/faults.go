package testbed

import (
	"net/http"
	"net/http/httptest"
	"time"
)

// Only applies a fault to the requests that match.
func Only(matches func(Request) bool, fault Fault) Fault {
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if matches(Describe(r)) {
			fault(w, r, next)
		} else {
			next.ServeHTTP(w, r)
		}
	}
}

// Answer gives a status code, as a load balancer would.
func Answer(code int) Fault {
	return func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		if code == http.StatusTooManyRequests {
			w.Header().Set("Retry-After", "1")
		}
		http.Error(w, http.StatusText(code), code)
	}
}

// Hang never answers.
func Hang(_ http.ResponseWriter, r *http.Request, _ http.Handler) { <-r.Context().Done() }

// LoseAnswer passes the request on, and resets the stream in place of the answer.
func LoseAnswer(_ http.ResponseWriter, r *http.Request, next http.Handler) {
	next.ServeHTTP(httptest.NewRecorder(), r)
	panic(http.ErrAbortHandler)
}

// Latency delays each request.
func Latency(delay time.Duration) Fault {
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		select {
		case <-time.After(delay):
			next.ServeHTTP(w, r)
		case <-r.Context().Done():
		}
	}
}

// CutAfter resets any response that grows past a size.
func CutAfter(size int) Fault {
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		sent := 0
		next.ServeHTTP(filter{w, func(data []byte) []byte {
			if sent += len(data); sent > size {
				panic(http.ErrAbortHandler)
			}
			return data
		}}, r)
	}
}
