package helm

import (
	"errors"
	"net"
	"net/http"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/weir-gitops/weir/internal/artifact/chart"
	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/artifact/registry"
	"github.com/weir-gitops/weir/internal/object"
)

// OutOfReach marks a failure to fetch as one that the cluster need not have: the server cannot be reached from here, or
// it refuses a request that the cluster would make with a login.
func OutOfReach(err error, hasLogin bool) error {
	switch {
	case err == nil || object.SeverityOf(err) == object.NotShown:
		return err
	case isUnreachable(err):
		return object.MarkNotShown(&object.HintedError{Err: err})
	case hasLogin && isRefusal(err):
		return object.MarkNotShown(&object.HintedError{
			Err:  err,
			Hint: "The cluster has a login for it. Give one with --docker-config, --helm-repositories or --trust-host.",
		})
	}
	return err
}

func isUnreachable(err error) bool {
	if fetch, is := errors.AsType[*git.FetchError](err); is {
		return fetch.Unreachable()
	}
	// A registry's client keeps only the text of such an error.
	return errors.As(err, new(*net.OpError)) || strings.Contains(err.Error(), "dial tcp")
}

func isRefusal(err error) bool {
	code := 0
	if answer, is := errors.AsType[*chart.StatusError](err); is {
		code = answer.Code
	} else if answer, is := errors.AsType[*transport.Error](err); is {
		code = answer.StatusCode
	} else if answer, is := errors.AsType[*registry.Error](err); is {
		return answer.Refused()
	}
	// Some servers hide what they deny as missing, and the cluster may have a certificate that this machine lacks.
	return slices.Contains([]int{http.StatusUnauthorized, http.StatusForbidden, http.StatusNotFound}, code) ||
		strings.Contains(err.Error(), "certificate")
}
