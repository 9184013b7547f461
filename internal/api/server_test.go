package api

import (
	"net/http"
	"net/http/httptest"
	"testing"
)

func TestAPIAnswersOnlyLoopbackCallers(t *testing.T) {
	handler := Local.guard(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	for caller, want := range map[string]int{
		"127.0.0.1:9": http.StatusOK, "[::1]:9": http.StatusOK, "[::ffff:127.0.0.1]:9": http.StatusOK,
		"192.0.2.1:9": http.StatusForbidden, "[2001:db8::1]:9": http.StatusForbidden,
	} {
		request, answer := httptest.NewRequest(http.MethodGet, "http://localhost:3030/", nil), httptest.NewRecorder()
		request.RemoteAddr = caller
		request.Header.Set("X-Forwarded-For", "127.0.0.1")
		if handler.ServeHTTP(answer, request); answer.Code != want {
			t.Errorf("%s: got %d, want %d", caller, answer.Code, want)
		}
	}
}
