package testbed

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	authentication "k8s.io/api/authentication/v1"
	core "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// nobody stands in for a pod's user where the tests run as root. ssh needs one that is in the passwd file.
const nobody = 65534

// Token asks the API server for a new token of a service account.
func (c *Cluster) Token(ctx context.Context, namespace, account string) (string, error) {
	made, err := c.Client.CoreV1().ServiceAccounts(namespace).CreateToken(ctx, account, &authentication.TokenRequest{},
		metav1.CreateOptions{})
	if err != nil {
		return "", err
	}
	return made.Status.Token, nil
}

// RunPod does what a kubelet would for a pod of weir's, as far as a plain process allows: it has the pod's arguments,
// environment, volumes and account, reaches the cluster by access, and is not root.
// Its mounts are under dir, which any user must be able to reach.
func (c *Cluster) RunPod(ctx context.Context, pod *core.Pod, access Access, program, dir string) (d *Daemon, err error) {
	address, err := FreeAddress()
	if err != nil {
		return nil, err
	}
	access.Namespace = pod.Namespace
	access.Token, err = c.Token(ctx, pod.Namespace, pod.Spec.ServiceAccountName)
	if err != nil {
		return nil, err
	}
	kubeconfig, linked := filepath.Join(dir, "kubeconfig"), filepath.Join(dir, filepath.Base(program))
	mounts, errMounts := c.mount(ctx, pod, dir)
	err = cmp.Or(errMounts, access.WriteKubeconfig(kubeconfig), os.Chmod(kubeconfig, 0o644), os.Link(program, linked))
	if err != nil {
		return nil, err
	}
	command, container := exec.Command(linked), pod.Spec.Containers[0]
	for _, arg := range container.Args {
		command.Args = append(command.Args, mounts.Replace(arg))
	}
	command.Args = append(command.Args, "--listen="+address)
	command.Dir = "/"
	command.Env = []string{
		"PATH=" + os.Getenv("PATH"), "KUBECONFIG=" + kubeconfig, mounts.Replace("TMPDIR=/tmp"),
		"GIT_SSH_COMMAND=ssh -F /dev/null",
	}
	for _, variable := range container.Env {
		if variable.ValueFrom != nil && variable.ValueFrom.FieldRef.FieldPath == "metadata.name" {
			variable.Value = pod.Name
		}
		command.Env = append(command.Env, mounts.Replace(variable.Name+"="+variable.Value))
	}
	command.SysProcAttr = childAttributes()
	if os.Geteuid() == 0 {
		command.SysProcAttr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	}
	return startDaemon(ctx, command, address, filepath.Join(dir, "log"))
}

// mount makes the volumes below dir. Its replacer points each "=" and mount path at the volume's directory.
func (c *Cluster) mount(ctx context.Context, pod *core.Pod, dir string) (*strings.Replacer, error) {
	for _, volume := range pod.Spec.Volumes {
		place := filepath.Join(dir, volume.Name)
		err := os.Mkdir(place, 0o755)
		if volume.EmptyDir != nil {
			err = errors.Join(err, os.Chmod(place, 0o777))
		} else if volume.Secret != nil {
			err = errors.Join(err, c.writeSecret(ctx, pod.Namespace, volume.Secret, place))
		}
		if err != nil {
			return nil, err
		}
	}
	var moves []string
	for _, mount := range pod.Spec.Containers[0].VolumeMounts {
		moves = append(moves, "="+mount.MountPath, "="+filepath.Join(dir, mount.Name))
	}
	return strings.NewReplacer(moves...), nil
}

func (c *Cluster) writeSecret(ctx context.Context, namespace string, volume *core.SecretVolumeSource, dir string) error {
	secret, err := c.Client.CoreV1().Secrets(namespace).Get(ctx, volume.SecretName, metav1.GetOptions{})
	if err != nil {
		return err
	}
	for name, data := range secret.Data {
		file := filepath.Join(dir, name)
		err = errors.Join(err, os.WriteFile(file, data, fs.FileMode(*volume.DefaultMode)))
		if os.Geteuid() == 0 {
			err = errors.Join(err, os.Chown(file, 0, nobody)) // as fsGroup does
		}
	}
	return err
}
