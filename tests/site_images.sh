# shellcheck shell=sh
# On a lab board with Docker running: build site:1 and site:2, two images of its nginx. The second logs each request.
set -e
mkdir -p /root/site/root/srv /root/site/root/etc && cd /root/site
# shellcheck disable=SC2046
cp -L --parents /usr/sbin/nginx $(ldd /usr/sbin/nginx | grep -o '/[^ ]*') root
mkdir -m 1777 root/tmp
seq 100 >root/srv/page
for version in 1:off 2:/tmp/access.log; do
    cat >root/etc/nginx.conf <<END
daemon off;
master_process off;
pid /tmp/pid;
error_log stderr;
events {}
http {
    access_log ${version#*:};
    keepalive_requests 1000000000;
$(for kind in client_body proxy fastcgi uwsgi scgi; do echo "    ${kind}_temp_path /tmp/$kind;"; done)
    server { listen 8080; root /srv; location / { try_files /page =404; } }
}
END
    printf '%s\n' 'FROM scratch' 'COPY root /' 'USER 1000' 'WORKDIR /srv' \
        'CMD ["/usr/sbin/nginx", "-e", "stderr", "-c", "/etc/nginx.conf"]' >Dockerfile
    docker build -q -t "site:${version%%:*}" .
done
