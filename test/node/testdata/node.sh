#!/bin/bash
# Usage: node.sh STATE COMMAND...
# The first process of a node's namespaces. It starts the servers, and runs the command. All of them end when it does.
set -euo pipefail
if [ $$ != 1 ]; then
	echo "node.sh changes mounts and the network, so it runs only in namespaces of its own: use make test-node" >&2
	exit 1
fi
config=$(cd "$(dirname "$0")" && pwd)
state=$1
shift
address=10.99.0.1
# No pod should be safer from the OOM killer than the machine's other processes.
oom_score=$(cat /proc/self/oom_score_adj)

# The servers get private views of all that they write to.
mount_files() {
	mount --make-rprivate /
	mount -t proc proc /proc
	mount -t tmpfs -o mode=755 tmpfs /run
	mkdir /run/node
	mount --bind "$state" /run/node
	cd /run/node
	mkdir -p home log tmp var-lib/{containers,registry} var-log etc-upper etc-work cni
	mount --bind var-lib /var/lib
	mount --bind var-log /var/log
	mount --bind "$WEIR_NODE_CACHE/containers" /var/lib/containers
	mount --bind "$WEIR_NODE_RUN/registry" /var/lib/registry
	mount -t overlay -o "userxattr,lowerdir=/etc,upperdir=$state/etc-upper,workdir=$state/etc-work" overlay /etc
}

mount_kernel() {
	mount -t sysfs -o ro sysfs /sys
	mount -t tmpfs tmpfs /sys/fs/cgroup
	while IFS=: read -r _ controllers _; do
		[ -n "$controllers" ] || continue
		mkdir "/sys/fs/cgroup/${controllers#name=}"
		mount -t cgroup -o "${controllers/#name=/none,name=}" cgroup "/sys/fs/cgroup/${controllers#name=}"
	done </proc/self/cgroup

	# The kernel's settings are read-only, but for those of this network namespace, which the CNI needs.
	mount --bind /proc/sys /proc/sys
	mount --bind /proc/sys/net /proc/sys/net
	mount -o remount,bind,ro /proc/sys
	mount --make-rshared /
}

# The bridge has no port, so there is no route out.
make_network() {
	hostname node1
	ip link set lo up
	ip link add lan0 type bridge
	ip address add $address/24 dev lan0
	ip link set lan0 up
	ip route add 10.96.0.0/16 dev lan0
	rm -f /etc/hosts /etc/resolv.conf /etc/machine-id
	printf '127.0.0.1 localhost\n%s node1 git.example.com registry.example.com\n' $address >/etc/hosts
	echo "nameserver $address" >/etc/resolv.conf
	tr -d - </proc/sys/kernel/random/uuid >/etc/machine-id
	start dnsmasq --no-daemon --conf-file=/dev/null --no-resolv --local=/#/ --bind-interfaces --listen-address=$address
}

start() {
	"$@" >"log/$1" 2>&1 &
}

start_control_plane() {
	openssl req -x509 -newkey rsa:2048 -nodes -keyout key -out certificate -days 2 -subj /CN=node \
		-addext "subjectAltName=IP:127.0.0.1,IP:$address,IP:10.96.0.1,DNS:registry.example.com" 2>log/openssl
	echo admin,admin,1,system:masters >tokens
	cp "$config/kubeconfig.yaml" "$KUBECONFIG"
	start etcd --data-dir etcd --unsafe-no-fsync
	start kube-apiserver --etcd-servers=http://127.0.0.1:2379 --advertise-address=$address \
		--tls-cert-file=certificate --tls-private-key-file=key --token-auth-file=tokens --authorization-mode=RBAC \
		--service-account-key-file=key --service-account-signing-key-file=key \
		--service-account-issuer=https://kubernetes.default.svc --service-cluster-ip-range=10.96.0.0/16 \
		--kubelet-client-certificate=certificate --kubelet-client-key=key --kubelet-preferred-address-types=InternalIP
	until kubectl get --raw /readyz >log/readyz 2>&1; do
		if ((SECONDS > 180)); then
			tail log/{readyz,etcd,kube-apiserver} >&2
			exit 1
		fi
		sleep 0.5
	done
	start kube-controller-manager --kubeconfig="$KUBECONFIG" --leader-elect=false --secure-port=0 \
		--service-account-private-key-file=key --root-ca-file=certificate --flex-volume-plugin-dir=/run/node/plugins
	start kube-scheduler --kubeconfig="$KUBECONFIG" --leader-elect=false --secure-port=0
}

start_git_host() {
	userdel git 2>/dev/null || true
	useradd --no-log-init --home-dir /run/git --create-home --password '*' --shell /usr/bin/git-shell git
	git init --quiet --bare --initial-branch main /run/git/ops/fleet.git
	chown -R git: /run/git
	mkdir /run/sshd
	ssh-keygen -q -t ed25519 -N '' -f host-key
	ssh-keygen -q -t ed25519 -N '' -f user-key
	cp user-key.pub /run/git/authorized_keys
	echo "git.example.com $(cat host-key.pub)" >known_hosts
	"$(command -v sshd)" -De -f /dev/null -h /run/node/host-key -o ListenAddress=$address -o AllowUsers=git \
		-o AuthorizedKeysFile=/run/git/authorized_keys -o StrictModes=no -o AuthenticationMethods=publickey 2>log/sshd &
}

start_node() {
	# The registry has stand-ins under the names of public images.
	for host in docker.io ghcr.io; do
		mkdir -p hosts/$host
		echo '[host."https://registry.example.com"]' >hosts/$host/hosts.toml
	done
	cp "$config/pods.conflist" cni
	start containerd --config "$config/containerd.toml"
	# The kubelet exits if it finds no runtime.
	timeout 60 sh -c 'until [ -S /run/containerd/containerd.sock ]; do sleep 0.1; done'
	start kube-proxy --kubeconfig="$KUBECONFIG" --proxy-mode=iptables --cluster-cidr=10.244.0.0/24 \
		--oom-score-adj="$oom_score" --conntrack-max-per-core=0 \
		--conntrack-tcp-timeout-established=0 --conntrack-tcp-timeout-close-wait=0
	# The kubelet may not write even the network's settings.
	unshare --mount --propagation unchanged sh -c 'mount --make-rprivate /proc && umount /proc/sys/net && exec "$@"' - \
		kubelet --config="$config/kubelet.yaml" --kubeconfig="$KUBECONFIG" --node-ip=$address \
		--oom-score-adj="$oom_score" --max-open-files="$(ulimit -Hn)" >log/kubelet 2>&1 &
}

mount_files
mount_kernel
make_network
start_git_host
start_control_plane
start docker-registry serve "$config/registry.yaml"
start_node

# The shell stays, since the first process has to reap orphans.
cd "$config/.."
"$@" &
wait $!
