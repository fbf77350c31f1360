# shellcheck shell=sh disable=SC2154
# One worker, which answers every path with the same file. It is small, or the link would be the limit.
printf '%512s' '' >page
cat >nginx.conf <<END
user root root;
daemon off;
master_process off;
pid pid;
error_log stderr;
events { worker_connections $((connections + 64)); }
http {
    access_log off;
    keepalive_requests 1000000000;
$(for kind in client_body proxy fastcgi uwsgi scgi; do echo "    ${kind}_temp_path $kind;"; done)
    server { listen $port; root .; location / { try_files /page =404; } }
}
END
