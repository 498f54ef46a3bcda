// Every command that kubebed's advice holds, with X for what a run fills in. advice.test.ts holds this list to the source.

/** These change nothing but the files that they are there to write. */
export const harmless = [
  /^kubebed (\S+ )?--help$/,
  /^kubebed (status|doctor|verify|plan|inventory|logs|kubeconfig|snapshot list|service|tunnel|role X --dry-run)\b/,
  /^kubebed (exec|ssh X)$/,
  /^kubebed (ssh X|exec X -b) -- (ls|df|journalctl|sshd -t|kubectl --kubeconfig X describe)\b/,
  /^(sudo )?(journalctl|ss|cat|systemctl cat) [^;]*(; sudo journalctl .*)?$/,
  /^(VAGRANT_CWD=X )?vagrant (status|box list)$/,
  /^(ssh -v|openssl x509|dockerd --validate|kubectl --kubeconfig X get) /,
  /^export KUBECONFIG=/,
];

const onHosts = "test/e2e/advice.test.ts";
const here = "test/advice/follow.test.ts";

/** The test that takes the command out of the printed advice and runs it. A title is for one that does not call `taken`. */
export const followed = {
  "kubebed up": [onHosts],
  "kubebed up -i X": [onHosts],
  "kubebed up --limit X": [onHosts],
  "kubebed up --lock": [onHosts],
  "kubebed up --frozen": [onHosts],
  "kubebed up --fresh": [onHosts],
  "kubebed up --fresh --frozen": [onHosts],
  "kubebed up --fresh --limit X": [onHosts],
  "kubebed upgrade": [onHosts],
  "kubebed upgrade --limit X": [onHosts],
  "kubebed upgrade -e kubernetes_version=X.X": [onHosts],
  "kubebed migrate --to X": [onHosts],
  "kubebed migrate --to X --limit X": [onHosts],
  "kubebed remove X": [onHosts],
  "kubebed reset": [onHosts],
  "kubebed role X": [onHosts],
  "kubebed lock": [onHosts],
  "kubebed resume": [onHosts],
  "kubebed destroy --limit X": [onHosts],
  "kubebed destroy && kubebed up": [onHosts],
  "kubebed exec all -b -- rm -f X": [
    "test/e2e/main.test.ts",
    "an erase that was cut off is named, and can be called off",
  ],
  "kubebed exec X -b -- kubectl --kubeconfig X uncordon X": [onHosts],
  "kubebed exec X -b -- kubectl --kubeconfig X delete node X": [onHosts],
  "for from in X X; do sudo ufw allow from $from; done": [onHosts],
  "sudo rm -f /etc/machine-id /var/lib/dbus/machine-id && sudo systemd-machine-id-setup && sudo systemctl restart systemd-journald":
    [onHosts],
  "sudo kill -KILL X; kubebed up": [onHosts],
  "systemctl start X": [onHosts],
  "systemctl restart containerd": [onHosts],
  "systemctl daemon-reload && systemctl restart X": [onHosts],
  "kubebed heal": ["test/e2e/testbed.test.ts"],
  "kubebed snapshot restore X": ["test/e2e/testbed.test.ts"],
  "kubebed up -e kubernetes_version=X": ["test/e2e/changing.test.ts", "until the advice is followed"],
  "sudo mv --backup=numbered X /etc/kubernetes/": ["test/e2e/repairs.test.ts", "until the advice is followed"],

  "kubebed init PATH": [here],
  "kubebed init X --provider X": [here],
  "chmod +x X": [here],
  "ansible-inventory -i X --list --yaml > X.export.yml": [here],
  "mkdir -p X && echo X >>X": ["test/ssh/host-keys.test.ts", "until the advice is followed"],
  "ssh-keygen -R X -f X": ["test/ssh/connect.test.ts", "and the advice mends it"],

  // With stand-ins for Vagrant, SELinux and the kernel.
  "kubebed destroy": [here],
  "kubebed destroy --limit X && kubebed up": [here],
  "VAGRANT_CWD=X vagrant reload X": [here],
  "setenforce 0 && sed -i 's/^SELINUX=enforcing/SELINUX=permissive/' /etc/selinux/config": [here],
  "sudo sysctl -w X": [here],
};

const workstation = "It changes the machine that runs the tests.";
const clock = "Sandbox hosts have the clock of the machine that runs the tests.";

/** Each with the reason. Advice that holds no command, such as an edit of the inventory, leaves nothing to paste. */
export const notFollowed = {
  "kubebed load NAME:TAG": "The image is the user's to name, and needs Docker or Podman.",
  "docker save NAME:TAG | kubebed load -": "The image is the user's to name, and needs Docker.",
  "kubebed ssh X -- COMMAND": "The command is the user's own.",
  "kubebed mirror": "It is printed only where the system is not Linux.",
  "sudo firewall-cmd --permanent --zone=trusted X && sudo firewall-cmd --reload": "It needs a VM with firewalld.",
  "sudo timedatectl set-ntp true": clock,
  "timedatectl set-ntp true": clock,
  "kubeadm certs renew all": clock,
  "sudo modprobe X": workstation,
  "sudo sysctl fs.inotify.max_user_instances=X": workstation,
  "sudo apt-get install X": workstation,
  "vagrant plugin install X": workstation,
  "podman machine start": "It is for macOS and Windows.",
  "podman machine set --rootful": "It is for macOS and Windows.",
  "sudo -v": "It asks a person for a password.",
  "ssh-add X": "It asks a person for a passphrase.",
  "skopeo login": "It asks a person for a password.",
};

/** What these destroy depends on the situation, so each place that advises one is listed, and followed by itself. */
export const destroying = {
  "kubebed up --fresh": [
    "roles/kubernetes/node-files.ts",
    "roles/kubernetes/repair.ts",
    "roles/playbooks/upgrade.ts",
    "roles/preflight/membership.ts",
    "roles/teardown/depart.ts",
    "src/commands/plan.ts",
    // Not followed: it comes after an edit of control_plane_endpoint, and is then the advice of setting-fixed.
    "src/commands/remove.ts",
    // Not followed: kubebed's own check of the host comes first.
    "src/diagnose/kubeadm.ts",
  ],
  "kubebed reset": ["src/commands/remove.ts", "src/commands/reset.ts", "src/run/machines.ts"],
  "kubebed remove": ["src/commands/remove.ts", "src/diagnose/health.ts"],
  "kubebed destroy": [
    "src/providers/docker/hosts.ts",
    "src/providers/docker/up.ts",
    "src/providers/sandbox/fit.ts",
    "src/providers/sandbox/network.ts",
    "src/providers/vagrant/managed.ts",
    "src/workstation/twice.ts",
  ],
};
