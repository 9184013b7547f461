package testbed

import (
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"time"
)

// Fault stands between a client and a server. It may answer, or pass the request on.
type Fault func(w http.ResponseWriter, r *http.Request, next http.Handler)

// Gate passes a server's requests through a fault, which can be changed while the server runs.
type Gate struct{ fault atomic.Pointer[Fault] }

// Set applies a fault, or a check of credentials, to every request from now on. Nil ends it.
func (g *Gate) Set(fault Fault) { g.fault.Store(&fault) }

// Serve takes a request through the gate.
func (g *Gate) Serve(w http.ResponseWriter, r *http.Request, next http.Handler) {
	if fault := g.fault.Load(); fault != nil && *fault != nil {
		(*fault)(w, r, next)
	} else {
		next.ServeHTTP(w, r)
	}
}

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

// Throttle passes on one request in each interval, in the order of their arrival, as a server does that is at its limit.
func Throttle(interval time.Duration) Fault {
	var mu sync.Mutex
	var last time.Time
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		mu.Lock()
		wait := max(time.Until(last), 0) + interval
		last = time.Now().Add(wait)
		mu.Unlock()
		Latency(wait)(w, r, next)
	}
}

// CutAfter resets any response that grows past a size.
func CutAfter(size int) Fault {
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		sent := 0
		next.ServeHTTP(filter{w, func(data []byte) []byte {
			sent += len(data)
			if sent > size {
				panic(http.ErrAbortHandler)
			}
			return data
		}}, r)
	}
}

// RequirePassword lets in any user who has the password.
func RequirePassword(password string) Fault {
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if _, given, _ := r.BasicAuth(); given == password {
			next.ServeHTTP(w, r)
			return
		}
		w.Header().Set("WWW-Authenticate", `Basic realm="git"`)
		w.WriteHeader(http.StatusUnauthorized)
	}
}
