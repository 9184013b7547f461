package access

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	core "k8s.io/api/core/v1"

	"github.com/weir-gitops/weir/internal/object"
)

func TestOnlyLoopbackCallersNeedNoToken(t *testing.T) {
	for caller, local := range map[string]bool{
		"127.0.0.1:9": true, "[::1]:9": true, "[::ffff:127.0.0.1]:9": true, "192.0.2.1:9": false, "[2001:db8::1]:9": false,
	} {
		for mode, want := range map[Mode]bool{Auto: local, Local: local, Token: false, None: true} {
			request := httptest.NewRequest(http.MethodGet, "http://localhost:3030/", nil)
			request.RemoteAddr = caller
			request.Header.Set("X-Forwarded-For", "127.0.0.1")
			if _, err := NewGate(mode, nil, object.Owner{}).Admit(request, Read); (err == nil) != want {
				t.Errorf("%s with --api-auth=%s: %v", caller, mode, err)
			}
		}
	}
}

func TestLocalMeansThatBothEndsAreLocalhost(t *testing.T) {
	for _, c := range []struct {
		from, to, host string
		local          bool
	}{
		{"127.0.0.1", "127.0.0.1", "127.0.0.1:3030", true},
		{"::1", "::1", "[::1]:3030", true},
		{"127.0.0.6", "192.0.2.1", "localhost", false},
		{"127.0.0.6", "127.0.0.1", "localhost", false},
		{"::6", "::1", "localhost", false},
		{"127.0.0.1", "192.0.2.1", "localhost", false},
		{"127.0.0.1", "127.0.0.1", "example.com", false},
	} {
		ctx := context.WithValue(t.Context(), http.LocalAddrContextKey, &net.TCPAddr{IP: net.ParseIP(c.to), Port: 3030})
		request := httptest.NewRequestWithContext(ctx, http.MethodPost, "/", nil)
		request.RemoteAddr, request.Host = net.JoinHostPort(c.from, "9"), c.host
		if _, err := NewGate(Auto, nil, object.Owner{}).Admit(request, Write); (err == nil) != c.local {
			t.Errorf("%+v: %v", c, err)
		}
	}
}

func TestWhichPodsShareTheirLoopback(t *testing.T) {
	weir := []core.Container{{Name: "weir"}}
	sidecar := []core.Container{{Name: "proxy", RestartPolicy: new(core.ContainerRestartPolicyAlways)}}
	for name, c := range map[string]struct {
		pod    core.PodSpec
		shared bool
	}{
		"one container":      {core.PodSpec{Containers: weir}, false},
		"an init container":  {core.PodSpec{Containers: weir, InitContainers: []core.Container{{Name: "prepare"}}}, false},
		"two containers":     {core.PodSpec{Containers: []core.Container{{Name: "weir"}, {Name: "proxy"}}}, true},
		"a native sidecar":   {core.PodSpec{Containers: weir, InitContainers: sidecar}, true},
		"the host's network": {core.PodSpec{Containers: weir, HostNetwork: true}, true},
	} {
		if reason := whyShared(c.pod); (reason != "") != c.shared {
			t.Errorf("%s: got %q", name, reason)
		}
	}
}

func TestPortForwardIsNoRightToApprove(t *testing.T) {
	for mode, want := range map[Mode]bool{Auto: false, Token: false, None: true} {
		request := httptest.NewRequest(http.MethodPost, "http://localhost:3030/", nil)
		request.RemoteAddr = "127.0.0.1:9"
		gate := NewGate(mode, nil, object.Owner{})
		gate.InPod("weir-0")
		if _, err := gate.Admit(request, Approve); (err == nil) != want {
			t.Errorf("with --api-auth=%s: %v", mode, err)
		}
	}
}

func TestWithTLSOnlyLocalCallersMayDoWithout(t *testing.T) {
	gate := NewGate(None, nil, object.Owner{})
	gate.RequireTLS()
	for target, want := range map[string]bool{
		"http://127.0.0.1/": true, "http://weir.weir/": false, "https://weir.weir/": true,
	} {
		request := httptest.NewRequest(http.MethodGet, target, nil)
		request.RemoteAddr = "127.0.0.1:1"
		if _, err := gate.Admit(request, Read); (err == nil) != want {
			t.Errorf("%s: %v", target, err)
		}
	}
}
