"""Laws from outside the physics textbook, with uneven constants, skewed ranges and idle columns.

The laws are standard; their constants and ranges are made up. A range `a:b` is uniform and `a~b`
is uniform in its logarithm. The search was tuned on `TUNING` alone.
"""

# ruff: noqa: E501

TUNING = {
    "michaelis_menten": ("7.31*E*S/(0.482 + S)", "E=0.1:2 S=0.01~50 pH=6:8"),
    "arrhenius": ("3.2e7*exp(-6140/T)*C", "T=280:420 C=0.01~2 stir=100:900"),
    "antoine": ("10**(8.07131 - 1730.63/(233.426 + T))", "T=1:100 h=0:1"),
    "hazen_williams": ("10.67*L*Q**1.852/(C**1.852*d**4.87)", "L=10~2000 Q=0.01~1 C=90:150 d=0.1:0.6 T=5:25"),
    "logistic": ("K/(1 + 23.5*exp(-r*t))", "K=100~5000 r=0.1:0.6 t=0:25 u=-1:1"),
    "van_der_waals": ("0.08314*T/(V - 0.04267) - 3.64/V**2", "T=310:600 V=0.1~5 u=0:1"),
    "damped_wave": ("A*exp(-0.37*t)*cos(4.13*t + 0.6)", "A=0.5:3 t=0:8 u=1:2"),
    "shannon": ("B*log(1 + S/N)/log(2.0)", "B=1e3~1e6 S=1e-3~1 N=1e-4~1e-2 u=0:9"),
    "lennard_jones": ("4*e*((0.34/r)**12 - (0.34/r)**6)", "e=0.5:2 r=0.32:0.9 u=1:5"),
    "compound": ("P*(1 + r/12.0)**(12*t)", "P=100~1e5 r=0.01:0.15 t=1:30 age=20:70"),
    "sutherland": ("1.458e-6*T**1.5/(T + 110.4)", "T=100~1900 p=1e4~1e6"),
    "hill": ("91.3*c**2.7/(3.8**2.7 + c**2.7) + 4.1", "c=0.1~60 batch=1:9"),
    "wind_chill": ("13.12 + 0.6215*T - 11.37*v**0.16 + 0.3965*T*v**0.16", "T=-40:10 v=5~90 h=20:95"),
    "impedance": ("sqrt(R**2 + (w*L - 1/(w*C))**2)", "R=10~200 w=500~5000 L=0.01~0.1 C=2e-6~2e-5 u=0:1"),
    "steinhart_hart": ("1/(1.129e-3 + 2.341e-4*log(R) + 8.775e-8*log(R)**3)", "R=300~3e5 u=1:2"),
    "nernst": ("0.771 - 8.617e-5*T/n*log(a/b)", "T=273:350 n=1:3 a=1e-4~1 b=1e-4~1 u=-3:3"),
    "peak": ("12.7*A*exp(-(x - 531.2)**2/18.3) + 0.84", "A=0.5:2 x=510:550 u=0:1"),
    "ergun": ("150*m*v*(1 - e)**2/(d**2*e**3) + 1.75*r*v**2*(1 - e)/(d*e**3)", "m=1e-3~5e-3 v=0.01~0.3 e=0.3:0.6 d=1e-3~1e-2 r=800:1200"),
}  # fmt: skip

HELD_OUT = {
    "cobb_douglas": ("1.37*K**0.31*L**0.64", "K=10~1e4 L=5~2e3 year=1990:2020 u=-1:1"),
    "manning": ("A*(A/P)**(2/3.0)*sqrt(S)/n", "A=1~80 P=3~40 S=1e-4~1e-2 n=0.01:0.06 T=4:25"),
    "gompertz": ("83.2*exp(-4.7*exp(-0.213*t))", "t=0:30 u=1~100"),
    "magnus": ("0.061094*h*exp(17.625*T/(T + 243.04))", "T=-30:45 h=10:100 p=950:1050"),
    "diode": ("2.3e-9*(exp(6447*V/T) - 1)", "V=0.01:0.35 T=270:360 u=0:5"),
    "bateman": ("0.047*D*(exp(-0.18*t) - exp(-1.31*t))", "D=50~800 t=0.1~24 age=18:80"),
    "haldane": ("0.83*S/(2.9 + S + S**2/41.5)", "S=0.1~300 T=20:37 u=-2:2"),
    "inhibition": ("14.2*S/(0.73*(1 + I/2.6) + S)", "S=0.05~30 I=0.05~30 u=0:1"),
    "weibull": ("1 - exp(-(t/s)**1.73)", "t=10~900 s=200:900 u=1:4"),
    "morse": ("4.75*(1 - exp(-1.94*(r - 0.741)))**2", "r=0.4~3 u=0:1"),
    "swamee_jain": ("1.325/log(e/3.7 + 5.74/R**0.9)**2", "e=1e-6~1e-2 R=5e3~1e8 u=1:3"),
    "rocket": ("9.81*I*log(m0/m1) - 9.81*t", "I=200:450 m0=2e4~5e5 m1=2e3~1.5e4 t=50:200 u=0:1"),
    "radiator": ("A*(5.1e-8*(T**4 - Ta**4) + 7.3*(T - Ta))", "A=0.1~10 T=320:900 Ta=260:310 u=0:1"),
    "dittus_boelter": ("0.023*R**0.8*P**0.4*k/d", "R=1e4~1e6 P=0.7~160 k=0.02~0.7 d=0.01~0.2 L=1:9 u=-1:1"),
    "bertalanffy": ("0.0112*(L*(1 - exp(-0.27*t)))**3", "L=30:120 t=0.5~15 depth=5~200"),
    "annuity": ("P*r/(1 - (1 + r)**(-n))", "P=1e3~1e6 r=0.005:0.12 n=3:40 u=0:1"),
    "cauchy": ("1.5046 + 4200/w**2 + 7.6e7/w**4", "w=350~1500 T=15:30"),
    "tide": ("2.13 + 1.42*sin(0.506*t + 1.1) - 0.0101*(p - 1013)", "t=0:72 p=970:1040 u=0:30"),
}  # fmt: skip
