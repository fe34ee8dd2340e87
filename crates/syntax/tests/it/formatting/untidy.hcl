resource   "terraform_data"    a{
	input="tab"   # trailing
      triggers_replace    =   [ 1,2 , 3 ]  // other


  count=1
  /* block
       comment */
x /* a */ = /* b */ 1 /* c */
lifecycle{
ignore_changes=[
  input,
          triggers_replace ]
}
one_line{a="${b}"}
empty   {   }
labels /* a */ b /* c */ "d\u0041" /* f */ {}
}
locals {
  a=1
  long_name={
  x=1 # one
  "quoted key"=2 # two
  nested={y:1,zz=[{
  deep=true
  }]}
  }
  after=2
  text=<<-EOT
      keep   ${ local.a }   this %{if a~} x %{~endif}
        as it is
  EOT
  e̊é=1
  call=f(<<A
x
A
,[
1
])
  sum=1+2*-3- 4
  choice=!true&&false?local.sum:-1
  loop=[for k,v in [1]:upper( k ) if -v>=1]
  grouped={for s in ["a"]:s=>-s...}
  splat=local.loop [ * ] . id . 0
  spread=max( [1,2] ... ) [0]
  called=provider :: time::rfc3339_parse( "x" )
  template="a ${ -local.sum+1 }${{a=1}.a} %{ if true }b%{ endif }"
  wrapped=(
  1+
  2
  -3
  )
  lone="${ var.a }"
  twice="${"${a}"}"
  kept=["${a}"]
  lines="${f(
  1
  )}"
  padded="${
  a
  }"
  both="${(
  a
  )}"
}
variable name {
  type = string
  default = "${a}"
}
locals {
a = b ? c : <<EOT
${join(
",", d
)}
EOT
e = 1
}
