#!/usr/bin/env bash
# Checks the golden hashes and the generated loops of AVX-512 on a machine that lacks it. QEMU cannot,
# so Bochs boots Debian's kernel with the two test programs.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
source scripts/setup.sh

need_packages bochs bochsbios vgabios bochs-term isolinux syslinux-common genisoimage busybox-static cpio
./dev configure
cmake --build build --target golden_check test_jit
work=$PWD/build/bochs
rm -rf "$work"
mkdir -p "$work"/root/{dev,proc} "$work/disc/isolinux"

programs=(build/tests/golden_check build/tests/test_jit)
mapfile -t libraries < <(ldd "${programs[@]}" | grep --only-matching '/lib[^ ]*' | sort --unique)
cp --parents --recursive --dereference "${programs[@]}" "${libraries[@]}" /bin/busybox \
  tests/golden examples/digits "$work/root"
cd "$work"
cat >root/init <<'END'
#!/bin/busybox sh
/bin/busybox mount -t proc proc /proc
/bin/busybox mount -t devtmpfs dev /dev
exec >/dev/ttyS0 2>&1
build/tests/golden_check --isa=avx512 --short
build/tests/test_jit --gtest_brief=1 && echo "the loops passed"
/bin/busybox sleep 1
/bin/busybox poweroff -f
END
chmod +x root/init
(cd root && find . | cpio --create --format=newc --quiet) >disc/initrd

kernel=$(apt-cache depends linux-image-cloud-amd64 | sed --quiet 's/^ *Depends: //p')
apt-get download --quiet "$kernel"
dpkg-deb --fsys-tarfile linux-image-*.deb | tar --extract --to-stdout --wildcards './boot/vmlinuz*' >disc/linux
cp /usr/lib/ISOLINUX/isolinux.bin /usr/lib/syslinux/modules/bios/ldlinux.c32 disc/isolinux
echo "default /linux initrd=/initrd console=ttyS0 quiet panic=-1 mitigations=off noxsaves" \
  "clearcpuid=xsavec,xsaves cryptomgr.notests" >disc/isolinux/isolinux.cfg
genisoimage -quiet -o disc.iso -b isolinux/isolinux.bin -no-emul-boot -boot-load-size 4 \
  -boot-info-table disc

cat >settings <<'END'
megs: 1024
cpu: model=corei7_skylake_x, ips=400000000, reset_on_triple_fault=0
ata0-master: type=cdrom, path=disc.iso, status=inserted
boot: cdrom
com1: enabled=1, mode=file, dev=report
display_library: term
sound: driver=dummy
log: log
END
echo continue >commands
# Bochs wants a terminal, and fails even when the machine is turned off as planned.
TERM=vt100 timeout 3600 script --quiet --command 'bochs -q -f settings -rc commands' screen >/dev/null || true
cat report
# Bochs 2.7 itself gets six cases wrong: the first five on AVX2 too, and the last in vcvtudq2ps.
misemulated='^(function/(sin|cos|tan)|random/(21|295)|cast/u32): '
grep --quiet ' match on avx512' report && grep --quiet '^the loops passed' report &&
  ! grep --extended-regexp '^[a-z_]+/[^ ]+: ' report | grep --quiet --invert-match --extended-regexp "$misemulated"
