package testbed

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"syscall"
)

// SSHServer is OpenSSH's, for the current user and one key, with no shell.
type SSHServer struct {
	// URL is that of the repo. KeyFile may read it, and KnownHosts has the server's key.
	URL, KeyFile, KnownHosts string
	// Host is the server's name in a known-hosts file.
	Host     string
	process  *Process
	writable string
}

// NewKey writes a private key to path, and returns its public half.
func NewKey(path string) (string, error) {
	out, err := exec.Command("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "", "-f", path).CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("ssh-keygen: %w: %s", err, out)
	}
	public, err := os.ReadFile(path + ".pub")
	return string(public), err
}

// ServeOverSSH starts a server for the repo, with its files in dir.
func (r *Repo) ServeOverSSH(ctx context.Context, dir string) (*SSHServer, error) {
	sshd, err := exec.LookPath("sshd")
	if err != nil {
		sshd, err = exec.LookPath("/usr/sbin/sshd")
		if err != nil {
			return nil, errors.New("sshd is missing; install the package openssh-server")
		}
	}
	in := func(name string) string { return filepath.Join(dir, name) }
	address, errAddress := FreeAddress()
	me, errUser := user.Current()
	hostKey, errHost := NewKey(in("host"))
	_, errKey := NewKey(in("key"))
	if err := cmp.Or(errAddress, errUser, errHost, errKey); err != nil {
		return nil, err
	}
	host, port, _ := net.SplitHostPort(address) // it came from a listener
	s := &SSHServer{
		URL:        "ssh://" + me.Username + "@" + address + r.Bare,
		KeyFile:    in("key"),
		KnownHosts: in("known_hosts"),
		Host:       "[" + host + "]:" + port,
		writable:   in("writable"),
	}
	config := fmt.Sprintf("ListenAddress %s\nHostKey %q\nAuthorizedKeysFile %q\nPidFile none\nStrictModes no\nUsePAM no\n"+
		"PasswordAuthentication no\nKbdInteractiveAuthentication no\nDisableForwarding yes\nPermitUserRC no\n"+
		"ForceCommand sh '%s'\n", address, in("host"), in("key.pub"), in("serve"))
	serve := fmt.Sprintf(`case $SSH_ORIGINAL_COMMAND in git-upload-pack*) exec git upload-pack '%s';; esac
[ -e '%s' ] && exec git receive-pack '%[1]s'
echo 'ERROR: This key is read-only.' >&2; exit 1`, r.Bare, s.writable)
	files := Files{"sshd_config": config, "serve": serve, "known_hosts": s.Host + " " + hostKey}
	if err := files.Write(dir); err != nil {
		return nil, err
	}
	if os.Geteuid() == 0 { // as root it insists on this directory, which only its service would make
		if err := os.MkdirAll("/run/sshd", 0o755); err != nil {
			return nil, err
		}
	}
	s.process, err = Start(exec.Command(sshd, "-D", "-e", "-f", in("sshd_config")), in("sshd.log"))
	if err != nil {
		return nil, err
	}
	if err := s.process.Await(ctx, func() bool { return listening(address) }); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// Trust replaces the one key that may log in.
func (s *SSHServer) Trust(public string) error {
	return os.WriteFile(s.KeyFile+".pub", []byte(public+"\n"), 0o600)
}

// AllowWrites lets the key push too.
func (s *SSHServer) AllowWrites() error { return os.WriteFile(s.writable, nil, 0o600) }

// Close stops the server.
func (s *SSHServer) Close() { s.process.Stop(syscall.SIGTERM) }
