package fluxv1

import (
	"crypto/sha256"
	"fmt"
	"net"
	"regexp"
	"strings"

	"github.com/weir-gitops/weir/internal/object"
)

// A Deployment's pod is named for it, its template's hash and five more characters, from an alphabet that has no vowel.
var podOfDeployment = regexp.MustCompile(`^(.+)-[b-df-hj-np-tv-xz24-9]{5,10}-[b-df-hj-np-tv-xz24-9]{5}$`)

// SourceName is the name of the Deployment that a pod belongs to: no other in its namespace has that,
// and it outlasts any change of flags. With no such pod, it is made from what is synced.
func SourceName(pod, listen string, repo Repo) string {
	if match := podOfDeployment.FindStringSubmatch(pod); match != nil {
		name := strings.ReplaceAll(match[1], ".", "-")
		if _, port, _ := net.SplitHostPort(listen); port != "3030" { // one pod may run two
			name += "-" + port
		}
		if object.CheckName(name) == nil {
			return name
		}
	}
	return fmt.Sprintf("flux-%.5x", sha256.Sum256(fmt.Appendf(nil, "%q%q%q", repo.SafeURL(), repo.Branch, repo.Paths)))
}
