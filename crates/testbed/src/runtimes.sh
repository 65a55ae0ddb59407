#!/usr/bin/env bash
# Unpacks containerd and runc from a suite of Debian into FOLDER/bin. The machine's packages and apt settings stay as they are.
# Usage: runtimes.sh FOLDER SUITE
set -euo pipefail
folder=$1
suite=$2
mkdir -p "$folder"/{apt/{lists/partial,no-parts},bin,lib}
cd "$folder"

mirror=$(apt-get indextargets --no-release-info --format "\$(REPO_URI)" | sed -n '\|/debian/$|p' | sed -n 1p)
[[ $mirror ]] || { echo "apt has no Debian mirror among its sources" >&2; exit 1; }
echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $suite main" >apt/sources.list
touch apt/status
apt() {
  apt-get -qq -o Dir::Etc::SourceList="$folder/apt/sources.list" -o Dir::Etc::SourceParts="$folder/apt/no-parts" \
    -o Dir::State::Lists="$folder/apt/lists" -o Dir::State::status="$folder/apt/status" -o Dir::Cache="$folder/apt" \
    -o Acquire::Languages=none -o APT::Sandbox::User=root "$@"
}
apt update
apt download containerd runc libc6 libseccomp2
for package in *.deb; do dpkg -x "$package" unpacked; done

cp unpacked/usr/bin/{containerd,containerd-shim-runc-v2,ctr} bin/
find unpacked \( -name 'ld-linux*.so.?' -o -name libc.so.6 -o -name libseccomp.so.2 \) -path '*-linux-gnu/*' \
  -exec cp -L {} lib/ \;
# runc needs its suite's libraries. It starts itself again, so they have to be named inside the program.
patchelf --set-interpreter "$folder"/lib/ld-linux* --force-rpath --set-rpath "$folder/lib" \
  --output bin/runc unpacked/usr/sbin/runc
rm -r apt unpacked ./*.deb
bin/runc --version
bin/containerd --version
